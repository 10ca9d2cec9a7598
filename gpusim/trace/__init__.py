"""Recording chosen blocks of a launch, and asking the record what happened."""
