package disk

import "time"

// AroundSync returns fs with every sync, of a file or of the directory, made through around.
func AroundSync(fs FS, around func(sync func() error) error) FS {
	return aroundFS{fs, around}
}

// SlowSync returns fs with every sync taking longer by delay, to simulate a slower disk.
func SlowSync(fs FS, delay time.Duration) FS {
	return AroundSync(fs, func(sync func() error) error {
		time.Sleep(delay)
		return sync()
	})
}

type aroundFS struct {
	FS
	around func(sync func() error) error
}

func (a aroundFS) Sync() error                      { return a.around(a.FS.Sync) }
func (a aroundFS) Create(name string) (File, error) { return a.wrap(a.FS.Create(name)) }
func (a aroundFS) Open(name string) (File, error)   { return a.wrap(a.FS.Open(name)) }

func (a aroundFS) wrap(f File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return aroundFile{f, f.Sync, a.around}, nil
}

type aroundFile struct {
	File
	sync   func() error
	around func(sync func() error) error
}

func (f aroundFile) Sync() error { return f.around(f.sync) }
