"""Gets a cell its models and data sets, since it has no network itself."""
