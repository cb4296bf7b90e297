// Package layout_test holds the rules for which folder may import and use what.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var mayImport = map[string][]string{
	"amqpwire": {"amqpwire"},
	"proto":    {"proto"},
	"fsm":      {"fsm", "amqpwire", "proto"},
	"cluster":  {"cluster", "proto"},
	"node":     {"node", "fsm", "cluster", "amqpwire", "proto"},
}

// Equal logs must give equal state, so the machine may not reach the outside world.
var forbiddenInFSM = []string{"os", "net", "time", "log", "syscall", "math/rand", "crypto/rand", "context", "hash/maphash"}

// An Index is seeded as Go's own maps are, and cannot be walked, so its seed reaches no result.
var excused = map[string]string{"fsm/sorted/index.go": "hash/maphash"}

// generators write code, and are no part of a node.
var generators = []string{"amqpwire/internal/", "fsm/frozen/freeze/"}

func isProduct(path string) bool {
	return strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") &&
		!slices.ContainsFunc(generators, func(folder string) bool { return strings.HasPrefix(path, folder) })
}

func TestImports(t *testing.T) {
	root := os.DirFS("../..")
	for folder, allowed := range mayImport {
		files := 0
		err := fs.WalkDir(root, folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !isProduct(path) {
				return err
			}
			files++
			for _, imported := range importsOf(t, "../../"+path) {
				within := func(parent string) bool { return strings.HasPrefix(imported+"/", parent+"/") }
				ours := slices.ContainsFunc(allowed, func(folder string) bool { return within("warren/" + folder) })
				if within("warren") && !ours || folder == "fsm" && slices.ContainsFunc(forbiddenInFSM, within) && excused[path] != imported {
					t.Errorf("%s may not import %s", path, imported)
				}
			}
			return nil
		})
		if err != nil || files == 0 {
			t.Errorf("%s: read %d files: %v", folder, files, err)
		}
	}
}

func importsOf(t *testing.T, path string) (imports []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range file.Imports {
		name, _ := strconv.Unquote(spec.Path.Value)
		imports = append(imports, name)
	}
	return imports
}
