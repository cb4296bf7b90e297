package fsm

import (
	"fmt"
	"io"

	"warren/fsm/codec"
	"warren/fsm/feature"
)

// CheckFormat reads the start of what Snapshot.Encode wrote, and fails if Restore would find it
// too new.
func CheckFormat(r io.Reader) error {
	c := codec.NewReader(r)
	var format, version uint32
	codec.Int(c, &format)
	if codec.Int(c, &version); max(format, version) > feature.Latest {
		return fmt.Errorf("it has data format %d, and this build reads up to %d: use a newer version of Warren", max(format, version), feature.Latest)
	}
	return c.Err()
}
