package resources

// FileLimit returns how many files the process may have open, or zero if there is no limit.
func FileLimit() uint64 { return 0 }
