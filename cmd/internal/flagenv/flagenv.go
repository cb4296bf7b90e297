// Package flagenv lets every flag be given as a WARREN_* variable.
package flagenv

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// Name returns the variable for a flag: WARREN_DATA_DIR for data-dir.
func Name(flag string) string {
	return "WARREN_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Apply sets each flag that the command line left out from its variable, if that is not empty.
func Apply(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		value := os.Getenv(Name(f.Name))
		if value == "" || f.Changed || err != nil {
			return
		}
		if setErr := flags.Set(f.Name, value); setErr != nil {
			err = fmt.Errorf("%s: %w", Name(f.Name), setErr)
		}
	})
	return err
}
