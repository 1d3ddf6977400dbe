"""What every other package uses: dtypes, errors, results and safe writes."""
