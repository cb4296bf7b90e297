//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"warren/test/harness"
)

const deployDir = "../../deploy/"

// image is the last stage of the Dockerfile, around the binary of 'make build'.
type image struct {
	root                             string
	env                              []string
	user, volume                     string
	entrypoint, command, healthcheck []string
}

func readImage(t *testing.T) *image {
	dockerfile, err := os.ReadFile(deployDir + "Dockerfile")
	must(t, err)
	_, stage, _ := strings.Cut(string(dockerfile), "FROM scratch")
	i := &image{root: t.TempDir(), env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}}
	for line := range strings.Lines(stage) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		_, items, _ := strings.Cut(rest, "[")
		list := func(into *[]string) { must(t, json.Unmarshal([]byte("["+items), into)) }
		switch instruction {
		case "COPY":
			if _, target, ok := strings.Cut(rest, "/bin/warren "); ok {
				run(t, "install", "-D", "../../bin/warren", i.root+target)
			}
		case "ENV":
			i.env = append(i.env, rest)
		case "USER":
			i.user, _, _ = strings.Cut(rest, ":")
		case "VOLUME":
			i.volume = rest
		case "ENTRYPOINT":
			list(&i.entrypoint)
		case "CMD":
			list(&i.command)
		case "HEALTHCHECK":
			list(&i.healthcheck)
		}
	}
	for _, dir := range []string{"/etc", "/proc", i.volume} {
		must(t, os.MkdirAll(i.root+dir, 0o755))
	}
	// An engine provides these two.
	must(t, os.WriteFile(i.root+"/etc/hosts", []byte("127.0.0.1 localhost\n::1 localhost\n"), 0o644))
	must(t, os.WriteFile(i.root+"/etc/resolv.conf", nil, 0o644))
	return i
}

// container runs the image on a host: without privileges, with only its own variables, and on a
// root that is read-only but for one volume.
type container struct {
	*host
	*harness.Process
	image          *image
	env            []string
	volume, target string
}

func (c *container) command(args ...string) harness.Command {
	t, root := c.network.t, c.image.root
	unshare, err := exec.LookPath("unshare")
	must(t, err)
	mounts := fmt.Sprintf(`mount --bind '%[1]s' '%[1]s'; mount -o remount,bind,ro '%[1]s'; mount --rbind /proc '%[1]s/proc'
		mount --bind '%[2]s' '%[1]s/etc/resolv.conf'; mount --bind '%[3]s' '%[1]s%[4]s'`, root, c.network.resolvConf, c.volume, c.target)
	confined := []string{unshare, "--map-user=" + c.image.user, "--map-group=" + c.image.user, "--root=" + root}
	return commandOf(c.enter(mounts, slices.Concat([]string{"env", "-i"}, c.image.env, c.env, confined, args)...))
}

func commandOf(args []string) harness.Command {
	return harness.Command{Binary: args[0], Args: args[1:]}
}

func (c *container) start() {
	c.Process = harness.Spawn(c.network.t, c.command(slices.Concat(c.image.entrypoint, c.image.command)...))
}

// awaitSuccess runs a command until it succeeds, and returns its output.
func awaitSuccess(t *testing.T, command harness.Command) (output string) {
	t.Helper()
	harness.Eventually(t, "a command to succeed", func() error {
		p := harness.Run(t, command)
		if output = p.Output(); p.Wait() != 0 {
			return fmt.Errorf("%s: %s", p, output)
		}
		return nil
	})
	return output
}

// newSecrets returns the file that deploy/new-secrets.sh writes, and its variables.
func newSecrets(t *testing.T) (file string, env []string) {
	file = filepath.Join(t.TempDir(), "warren.env")
	run(t, deployDir+"new-secrets.sh", file)
	written, err := os.ReadFile(file)
	must(t, err)
	return file, strings.Fields(string(written))
}

func lookup(env []string, name string) string {
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func TestTheImageAloneIsABroker(t *testing.T) {
	n, i := newNetwork(t, "10.10.0.0/24", "."), readImage(t)
	_, secrets := newSecrets(t)
	c := &container{host: n.addHost("0a1b2c", n.freshAddress()), image: i, env: secrets[1:], volume: t.TempDir(), target: i.volume}
	c.start()
	awaitSuccess(t, c.command(i.healthcheck...))
	app := &client{t: t, secrets: secrets}
	app.send(c.addr(5672))

	// A new container on the same volume has a new host name.
	if code := c.Terminate(); code != 0 {
		t.Errorf("the node exited with %d", code)
	}
	c.host = n.addHost("3d4e5f", n.freshAddress())
	c.start()
	awaitSuccess(t, c.command(i.healthcheck...))
	app.receiveAll(c.addr(5672))
}
