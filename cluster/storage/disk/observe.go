package disk

// Op is a kind of operation.
type Op string

// The kinds of operation.
const (
	Read     Op = "read"
	Scan     Op = "scan"  // A read that bypasses the cache.
	Write    Op = "write" // Any change to a file's content or size.
	Sync     Op = "sync"
	Metadata Op = "directory operation"
	Release  Op = "release" // Closing or removing a file, which may free its space.
)

// Observer is told of every operation, on the goroutine that makes it.
type Observer interface {
	// Begin is given the file's name, or "" for the directory. An error fails the operation.
	Begin(op Op, name string) (ticket uint64, err error)
	End(ticket uint64)
}

// Observe returns fs with every operation reported to observer. It allocates nothing for a read,
// a write or a sync.
func Observe(fs FS, observer Observer) FS { return observedFS{fs, observer} }

func observe(o Observer, op Op, name string, do func() error) error {
	ticket, err := o.Begin(op, name)
	if err != nil {
		return err
	}
	defer o.End(ticket)
	return do()
}

func observeResult[T any](o Observer, op Op, name string, do func() (T, error)) (result T, err error) {
	err = observe(o, op, name, func() (err error) {
		result, err = do()
		return err
	})
	return result, err
}

type observedFS struct {
	fs FS
	by Observer
}

func (o observedFS) Create(name string) (File, error) { return o.open(name, o.fs.Create) }
func (o observedFS) Open(name string) (File, error)   { return o.open(name, o.fs.Open) }
func (o observedFS) List() ([]string, error)          { return observeResult(o.by, Metadata, "", o.fs.List) }
func (o observedFS) Sync() error                      { return observe(o.by, Sync, "", o.fs.Sync) }

func (o observedFS) open(name string, how func(string) (File, error)) (File, error) {
	f, err := observeResult(o.by, Metadata, name, func() (File, error) { return how(name) })
	if err != nil {
		return nil, err
	}
	return &observedFile{f, name, o.by}, nil
}

func (o observedFS) Rename(from, to string) error {
	return observe(o.by, Metadata, to, func() error { return o.fs.Rename(from, to) })
}

func (o observedFS) Remove(name string) error {
	return observe(o.by, Release, name, func() error { return o.fs.Remove(name) })
}

func (o observedFS) ReadUncached(name string, b []byte, at int64) (int, error) {
	return observeResult(o.by, Scan, name, func() (int, error) { return o.fs.ReadUncached(name, b, at) })
}

type observedFile struct {
	file File
	name string
	by   Observer
}

func (f *observedFile) Sync() error  { return observe(f.by, Sync, f.name, f.file.Sync) }
func (f *observedFile) Close() error { return observe(f.by, Release, f.name, f.file.Close) }
func (f *observedFile) Evict() error { return observe(f.by, Release, f.name, f.file.Evict) }
func (f *observedFile) Size() (int64, error) {
	return observeResult(f.by, Metadata, f.name, f.file.Size)
}

func (f *observedFile) ReadAt(b []byte, at int64) (int, error) {
	return observeResult(f.by, Read, f.name, func() (int, error) { return f.file.ReadAt(b, at) })
}

func (f *observedFile) WriteAt(b []byte, at int64) (int, error) {
	return observeResult(f.by, Write, f.name, func() (int, error) { return f.file.WriteAt(b, at) })
}

func (f *observedFile) Truncate(size int64) error {
	return observe(f.by, Write, f.name, func() error { return f.file.Truncate(size) })
}

func (f *observedFile) Allocate(at, size int64) error {
	return observe(f.by, Write, f.name, func() error { return f.file.Allocate(at, size) })
}
