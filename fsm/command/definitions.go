package command

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"warren/proto/adminpb"
)

// AppendPut encodes a request to put definitions, in parts of one entry or about partSize bytes. Any
// run of whole fields is a message of the same type, and definitions refer only to earlier ones.
func AppendPut(dst []byte, request Handle, d *adminpb.Definitions, partSize int) ([]byte, error) {
	rest, err := proto.Marshal(d)
	if err != nil {
		return dst, err
	}
	dst = slices.Grow(dst, len(rest)+(len(rest)/partSize+2)*(MaxHeaderSize+2))
	for len(rest) > 0 {
		end := 0
		for end < min(len(rest), partSize) {
			_, _, size := protowire.ConsumeField(rest[end:])
			end += size
		}
		dst, rest = Command{Op: Definitions, Handle: request, Payload: rest[:end]}.Append(dst), rest[end:]
	}
	return AppendProto(dst, Admin, request, &adminpb.Command{Kind: &adminpb.Command_Put{Put: new(adminpb.Definitions)}})
}
