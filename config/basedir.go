package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir/weir/shaper"
)

// A baseDir is the directory at which a configuration's relative paths start. Its methods
// parse the values that hold a path.
type baseDir struct {
	dir    string
	traces map[string]loadedTrace // Keyed by path, with symbolic links resolved.
}

// A loadedTrace is the result of reading one trace file.
type loadedTrace struct {
	trace *shaper.Trace
	err   error
}

func (d *baseDir) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.dir, name)
}

func (d *baseDir) token(name string) (Secret, error) { return ReadToken(d.resolve(name)) }

func (d *baseDir) adminAddress(text string) (string, error) {
	address, err := ParseAdminAddress(text)
	if path, isUnix := SocketPath(address); isUnix {
		address = "unix:" + d.resolve(path)
	}
	return address, err
}

// trace reads a trace file only once, however many keys name the file, and even if it is invalid.
func (d *baseDir) trace(name string) (*shaper.Trace, error) {
	full := d.resolve(name)
	canonical, err := filepath.EvalSymlinks(full)
	if err != nil {
		canonical = full // Opening the file will report the error, or will succeed if the file is a pipe.
	}
	loaded, known := d.traces[canonical]
	if !known {
		loaded.trace, loaded.err = loadTrace(full)
		d.traces[canonical] = loaded
	}
	return loaded.trace, loaded.err
}

func loadTrace(name string) (*shaper.Trace, error) {
	file, err := openFile(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadTrace(file)
}

// openFile is os.Open with an error that is worded to follow a key's value.
func openFile(name string) (*os.File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("cannot be opened as %q: %w", name, errors.Unwrap(err))
	}
	return file, nil
}
