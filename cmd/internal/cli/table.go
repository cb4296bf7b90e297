package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"warren/cmd/internal/display"
)

// printTable prints the rows' cells in columns.
func (c console) printTable(rows [][]any) error {
	out := bufio.NewWriter(c.cmd.OutOrStdout())
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = display.Safe(cell(value))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return out.Flush()
}

// cell is never empty, so that a line can be split on spaces.
func cell(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
	case []any:
		for _, item := range value {
			parts = append(parts, cell(item))
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			text, _ := marshal(value[key]) // It came from JSON.
			parts = append(parts, key+"="+string(text))
		}
	default:
		parts = append(parts, fmt.Sprint(value))
	}
	if text := strings.Join(parts, ","); text != "" {
		return text
	}
	return "-"
}

// field returns the value at a dotted path, or nil.
func field(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		parent, _ := value.(object)
		value = parent[key]
	}
	return value
}

// number returns the number at a dotted path, or zero.
func number(value any, path string) float64 {
	text, _ := field(value, path).(json.Number)
	n, _ := text.Float64()
	return n
}

// printColumns prints a table of items. A column is a field's path, or TITLE=path.
func (c console) printColumns(items []object, columns []string) error {
	rows := make([][]any, 1+len(items))
	for _, column := range columns {
		title, path := splitColumn(column)
		rows[0] = append(rows[0], title)
		for i, item := range items {
			rows[1+i] = append(rows[1+i], field(item, path))
		}
	}
	return c.printTable(rows)
}

func splitColumn(column string) (title, path string) {
	if title, path, titled := strings.Cut(column, "="); titled {
		return title, path
	}
	return strings.ToUpper(column), column
}

// listing describes a command that lists things.
type listing struct {
	spec
	columns string // Separated by spaces.
	// rare, if set, is a last column that appears only if some row has more in it than nothing or zero.
	rare string
	// matched are the fields that --match searches, separated by spaces.
	matched string
	path    func(*remote) string
	// flags, if not nil, adds to the flags.
	flags func(*cobra.Command)
}

// command returns the listing both as a command and as its own subcommand "list".
func (l listing) command(subcommands ...*cobra.Command) *cobra.Command {
	parent := l.leaf()
	l.use = "list"
	parent.AddCommand(l.leaf())
	parent.AddCommand(subcommands...)
	return parent
}

func (l listing) leaf() *cobra.Command {
	var match string
	var columns []string
	cmd := online(l.spec, func(r *remote, _ []string) error { return l.run(r, match, columns) })
	cmd.Flags().StringVar(&match, "match", "", "list only those whose "+strings.ReplaceAll(l.matched, " ", " or ")+" matches this `regexp`")
	cmd.Flags().StringSliceVar(&columns, "columns", nil, "the `fields` to show, named as in --json")
	if l.flags != nil {
		l.flags(cmd)
	}
	return cmd
}

func (l listing) run(r *remote, match string, columns []string) error {
	pattern, err := regexp.Compile(match)
	if err != nil {
		return fmt.Errorf("--match: %w", err)
	}
	usual := len(columns) == 0 && !r.json
	if usual {
		columns = strings.Fields(l.columns + " " + l.rare)
	}
	path, matched := l.path(r), strings.Fields(l.matched)
	if len(columns) > 0 {
		var fields []string
		for _, column := range columns {
			_, path := splitColumn(column)
			fields = append(fields, path)
		}
		if match != "" {
			fields = append(fields, matched...)
		}
		path += "?columns=" + url.QueryEscape(strings.Join(fields, ","))
	}
	items := []object{}
	if err := r.do(http.MethodGet, path, nil, &items); err != nil {
		return r.missingVHost(err)
	}
	items = slices.DeleteFunc(items, func(item object) bool {
		return !slices.ContainsFunc(matched, func(name string) bool {
			text, _ := item[name].(string)
			return pattern.MatchString(text)
		})
	})
	if r.json {
		return r.printJSON(items)
	}
	if _, rare := splitColumn(l.rare); usual && rare != "" && !slices.ContainsFunc(items, func(item object) bool {
		return item[rare] != nil && item[rare] != json.Number("0")
	}) {
		columns = columns[:len(columns)-1]
	}
	return r.printColumns(items, columns)
}

// fieldRows flattens an object into a row for each value, sorted by path.
func fieldRows(prefix string, item object) (rows [][]any) {
	for _, key := range slices.Sorted(maps.Keys(item)) {
		if nested, ok := item[key].(object); ok {
			rows = append(rows, fieldRows(prefix+key+".", nested)...)
		} else {
			rows = append(rows, []any{prefix + key, item[key]})
		}
	}
	return rows
}
