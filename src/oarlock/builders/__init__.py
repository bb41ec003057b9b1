"""Jobs from flags, and from the builders, whose methods are those flags."""
