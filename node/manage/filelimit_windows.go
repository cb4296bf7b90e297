package manage

func fileLimit() uint64 { return 0 }
