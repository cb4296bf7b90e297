package harness

import (
	"archive/zip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ReleasedBinary returns the path of warren as built from a commit in the git history.
func ReleasedBinary(t T, commit string) string {
	t.Helper()
	// With its paths trimmed, Go's cache knows the source again in the next temporary directory.
	return buildTreeOnce(t, []string{"release", commit}, func() (string, error) { return export(commit, TempDir(t)) }, "-trimpath")
}

// export writes the files of a commit somewhere under dir, and returns where.
func export(commit, dir string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	archive, tree := filepath.Join(dir, "source.zip"), filepath.Join(dir, "source")
	if output, err := exec.Command("git", "-C", root, "archive", "-o", archive, commit).CombinedOutput(); err != nil {
		return "", fmt.Errorf("commit %s must be in the git history (in a shallow clone, run 'git fetch --unshallow'): %w\n%s", commit, err, output)
	}
	files, err := zip.OpenReader(archive)
	if err != nil {
		return "", err
	}
	defer func() { _ = files.Close() }()
	return tree, os.CopyFS(tree, files)
}
