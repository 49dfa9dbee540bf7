"""Charts that apply to one experiment only."""
