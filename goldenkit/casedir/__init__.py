"""What a case's directory holds. No other package names its files."""
