package track_test

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"testing"

	"mcptap/internal/must"
)

// TestPurity keeps a verdict a function of the observations and the records, which the engine's simulation relies on.
func TestPurity(t *testing.T) {
	pure := []string{
		"cmp", "crypto/sha1", "encoding/binary", "maps", "slices", "strconv", "strings",
		"mcptap/baseline", "mcptap/baseline/diff", "mcptap/baseline/digest", "mcptap/baseline/lookalike", "mcptap/baseline/policy",
		"mcptap/emitter", "mcptap/internal/capture", "mcptap/internal/mcp", "github.com/google/uuid", "time",
	}
	// These can also read a clock, draw a random number or log, so only some of their names are allowed.
	pureNames := map[string][]string{
		"time":    {"Time", "Duration", "Second", "Minute", "Hour", "UnixMicro"},
		"uuid":    {"UUID", "NameSpaceURL"},
		"capture": {"Reason", "Gap", "MidStream", "OneSided", "OverLimit"},
	}
	files := token.NewFileSet()
	for _, name := range must.Get(build.ImportDir(".", 0)).GoFiles {
		for node := range ast.Preorder(must.Get(parser.ParseFile(files, name, nil, 0))) {
			switch n := node.(type) {
			case *ast.ImportSpec:
				if path := must.Get(strconv.Unquote(n.Path.Value)); n.Name != nil || !slices.Contains(pure, path) {
					t.Errorf("%s: imports %s", files.Position(n.Pos()), path)
				}
			case *ast.SelectorExpr:
				pkg, ok := n.X.(*ast.Ident)
				if ok && pureNames[pkg.Name] != nil && !slices.Contains(pureNames[pkg.Name], n.Sel.Name) {
					t.Errorf("%s: uses %s.%s", files.Position(n.Pos()), pkg.Name, n.Sel.Name)
				}
			case *ast.GoStmt, *ast.ChanType:
				t.Errorf("%s: is concurrent", files.Position(n.Pos()))
			}
		}
	}
}
