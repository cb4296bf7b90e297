package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"warren/cmd/internal/bench"
)

const (
	warrenColumn   = "Warren"
	rabbitMQColumn = "RabbitMQ"
	classicColumn  = "RabbitMQ classic"
	blank          = "-"
)

// results holds outcomes by column and then by row.
type results map[string]map[string]outcome

// An outcome is what one row gave on one broker. It may have both figures and a problem.
type outcome struct {
	Values  values `json:"values,omitempty"`
	Problem string `json:"problem,omitempty"`
}

func (r results) set(column, row string, o outcome) {
	if r[column] == nil {
		r[column] = map[string]outcome{}
	}
	r[column][row] = o
}

func (r results) warrenFailures() error {
	failed := slices.DeleteFunc(slices.Sorted(maps.Keys(r[warrenColumn])), func(row string) bool { return r[warrenColumn][row].Problem == "" })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("rows that failed on Warren: %s", strings.Join(failed, ", "))
}

func loadBaseline(path string) (results, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var saved results
	if err := json.Unmarshal(data, &saved); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if saved[rabbitMQColumn] == nil {
		return nil, fmt.Errorf("%s has no figures of RabbitMQ", path)
	}
	delete(saved, warrenColumn)
	return saved, nil
}

func (o outcome) cell(f figure) string {
	if value, ok := o.Values[f.name]; ok {
		return bench.Figure(value) + f.unit
	}
	return blank
}

func (o outcome) describe(r row) string {
	var parts []string
	for _, f := range r.figures {
		parts = append(parts, f.name+" "+o.cell(f))
	}
	if o.Problem != "" {
		parts = append(parts, o.Problem)
	}
	return strings.Join(parts, ", ")
}

// table returns a heading and a line for each figure.
func (r results) table(rows []row) [][]string {
	columns := []string{warrenColumn, rabbitMQColumn}
	if r[classicColumn] != nil {
		columns = append(columns, classicColumn)
	}
	lines := [][]string{slices.Concat([]string{"Row", "Figure"}, columns, []string{"Ratio", "Target", "Met"})}
	for _, row := range rows {
		for _, f := range row.figures {
			line := []string{row.name, f.name}
			for _, column := range columns {
				line = append(line, r[column][row.name].cell(f))
			}
			ratio, met := compare(f, r[warrenColumn][row.name], r[rabbitMQColumn][row.name])
			lines = append(lines, append(line, ratio, fmt.Sprint(f.target), met))
		}
	}
	return lines
}

func compare(f figure, warren, rabbitMQ outcome) (ratio, met string) {
	ours, theirs := warren.Values[f.name], rabbitMQ.Values[f.name]
	if ours == 0 || theirs == 0 {
		return blank, blank
	}
	met = "no"
	if f.ratio(ours, theirs) >= f.target && warren.Problem == "" {
		met = "yes"
	}
	return bench.Figure(f.ratio(ours, theirs)), met
}

func (r results) problems(rows []row) (notes []string) {
	for _, row := range rows {
		for _, column := range slices.Sorted(maps.Keys(r)) {
			if problem, _, _ := strings.Cut(r[column][row.name].Problem, "\n"); problem != "" {
				notes = append(notes, fmt.Sprintf("%s on %s: %s", row.name, column, problem))
			}
		}
	}
	return notes
}

func (s *settings) report(rows []row, all results) error {
	lines, notes := all.table(rows), all.problems(rows)
	if s.baseline != "" {
		notes = append(notes, "RabbitMQ's figures are from an earlier run.")
	}
	if s.scale != 1 {
		notes = append(notes, fmt.Sprintf("Counts are scaled by %v.", s.scale))
	}
	_, err := fmt.Print("\n", plainText(lines), bullets(notes))
	if s.markdown != "" {
		err = errors.Join(err, os.WriteFile(s.markdown, []byte(markdown(lines)+bullets(notes)), 0o600))
	}
	if s.save != "" {
		data, encodeErr := json.MarshalIndent(all, "", "  ")
		err = errors.Join(err, encodeErr, os.WriteFile(s.save, data, 0o600))
	}
	return err
}

func plainText(lines [][]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, line := range lines {
		fmt.Fprintln(w, strings.Join(line, "\t")+"\t")
	}
	_ = w.Flush() // A Builder cannot fail.
	return out.String()
}

func markdown(lines [][]string) string {
	var out strings.Builder
	for i, line := range lines {
		if i == 0 {
			fmt.Fprintf(&out, "| %s |\n|---|---|%s\n", strings.Join(line, " | "), strings.Repeat("--:|", len(line)-2))
		} else {
			fmt.Fprintf(&out, "| `%s` | %s |\n", line[0], strings.Join(line[1:], " | "))
		}
	}
	return out.String()
}

func bullets(notes []string) string {
	if len(notes) == 0 {
		return ""
	}
	return "\n- " + strings.Join(notes, "\n- ") + "\n"
}
