// Command warren is the broker, its load generator and its admin commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"warren/cmd/internal/bench"
	"warren/cmd/internal/cli"
	"warren/cmd/internal/display"
	"warren/cmd/internal/migrate"
	"warren/cmd/internal/serve"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "warren:", display.SafeLines(err.Error()))
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "warren",
		Short:         "A clustered message broker that speaks AMQP 0-9-1",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cli.AddGroup(root, "Run", serve.Command(), migrate.Command(), bench.Command())
	cli.AddTo(root)
	return root
}
