package storage

// ReportDamage takes the failure to read a place in one of the store's files. It returns an error
// if that stops the store, and nil if the file will be mended. It does not wait.
func (s *Store) ReportDamage(name string, cause error) error { return s.readFailed(name, cause) }
