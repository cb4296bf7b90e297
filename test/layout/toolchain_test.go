package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// unstable lists what may give another result in another release of Go, or on another processor.
var unstable = []struct {
	use    *regexp.Regexp // Matches an import path, a dot and a name.
	advice string
}{
	{regexp.MustCompile(`^unicode\.(Is.|To|Simple|Cat|Scripts|Fold|Prop|Case|Version|[CLMNPSZ][a-z]?$|Letter|Digit|Space|Upper|Lower|Latin)`), "use package frozen"},
	{regexp.MustCompile(`^(strings|bytes)\.(To(Lower|Upper|Title)|Title|EqualFold|TrimSpace|Fields(Seq)?$)`), "it reads Unicode's tables"},
	{regexp.MustCompile(`^strconv\.((Append)?Quote|Is|CanBackquote)|^encoding/json\.(Marshal|NewEncoder)`), "use package frozen"},
	{regexp.MustCompile(`^regexp\.(Compile|Match)|^regexp/syntax\.|^github\.com/grafana/regexp\.|^golang\.org/x/text/`), "use package pattern"},
	{regexp.MustCompile(`^slices\.Sort(ed)?Func$|^sort\.(Slice|Sort)$|^container/heap\.`), "sort stably, or list the file in withoutTies"},
	{regexp.MustCompile(`^math\.(Pow|Exp|Log|A?(Sin|Cos|Tan|sin|cos|tan)|Cbrt|Hypot|Erf|Gamma)`), "processors round it differently"},
	{regexp.MustCompile(`/(prototext|protojson)\.`), "its output is unstable on purpose"},
}

// withoutTies are the files whose sorts take as equal only items that cannot be told apart.
var withoutTies = []string{"fsm/route.go", "fsm/routing/headers.go"}

// seesToolchain is the file that finds where the toolchain's Unicode differs, in order to hide it.
const seesToolchain = "fsm/pattern/cases.go"

var quotingVerb = regexp.MustCompile(`%[-+# 0-9.\[\]]*q|%#[vU]`)

// unstableUses returns a sentence for each in a file. The source may be nil, to read it.
func unstableUses(t *testing.T, name string, source any) (found []string) {
	file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, source, 0)
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if imports[path.Base(imported)] = imported; spec.Name != nil {
			imports[spec.Name.Name] = imported
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.BasicLit:
			if verb := quotingVerb.FindString(node.Value); verb != "" {
				found = append(found, verb+": use package frozen")
			}
		case *ast.SelectorExpr:
			if pkg, ok := node.X.(*ast.Ident); ok && imports[pkg.Name] != "" {
				found = append(found, judge(name, imports[pkg.Name]+"."+node.Sel.Name)...)
			}
		}
	}
	return found
}

func judge(file, use string) []string {
	if file == seesToolchain && (use == "unicode.Version" || use == "unicode.SimpleFold") {
		return nil
	}
	for _, u := range unstable {
		if u.use.MatchString(use) && (!strings.Contains(use, "Sort") || !slices.Contains(withoutTies, file)) {
			return []string{use + ": " + u.advice}
		}
	}
	return nil
}

func TestTheMachineDoesNotDependOnTheToolchain(t *testing.T) {
	for _, folder := range []string{"fsm", "amqpwire"} {
		err := filepath.WalkDir("../../"+folder, func(name string, _ fs.DirEntry, err error) error {
			if name = strings.TrimPrefix(filepath.ToSlash(name), "../../"); err == nil && isProduct(name) {
				for _, use := range unstableUses(t, name, nil) {
					t.Errorf("%s may not use %s", name, use)
				}
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestUnstableUsesAreFound(t *testing.T) {
	const source = `package p
		import ("fmt"; "regexp"; "slices"; text "strings"; "unicode")
		var _ = []any{text.EqualFold, unicode.IsLetter, regexp.Compile, slices.SortFunc, fmt.Sprintf("%+q")}
		var _ = []any{text.Cut, unicode.MaxRune, regexp.QuoteMeta, slices.SortStableFunc, fmt.Sprintf("%#x")}`
	if found := unstableUses(t, "fsm/p.go", source); len(found) != 5 {
		t.Errorf("found %q", found)
	}
}
