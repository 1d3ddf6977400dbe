"""The JSON report."""

from goldenkit.report_format import report_bytes

json_report = report_bytes
