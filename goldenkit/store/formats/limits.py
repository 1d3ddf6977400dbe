"""How much goldenkit will read of a file that anyone may have written. docs/diff.md states the same."""

MANIFEST_BYTES = 4 << 20  # also the header of a .npy or .safetensors file
RANK = 32
ELEMENTS = 1 << 48
RECORD_BYTES = 1 << 16
RECORD_FIELDS = 1024
RECORD_FILE_BYTES = 16 << 20  # output.verdict.json
ENTRIES = 500_000  # of a tree or an archive
DEPTH = 64  # folders within folders
LISTING_BYTES = 128 << 20  # of an archive's table of contents
# An archive may expand to the larger of these. Deflate reaches 1000 to 1 only on a constant.
EXPANDED_BYTES = 4 << 30
EXPANSION = 200
