package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir/weir/shaper"
)

// A folder is where a configuration's relative paths start.
type folder struct {
	dir    string
	traces map[string]loadedTrace // by path, without symbolic links
}

// A loadedTrace is the result of reading one trace file.
type loadedTrace struct {
	trace *shaper.Trace
	err   error
}

func (f *folder) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.dir, name)
}

// trace reads a trace file once, however many keys name it, and even if it is invalid.
func (f *folder) trace(name string) (*shaper.Trace, error) {
	full := f.resolve(name)
	canonical, err := filepath.EvalSymlinks(full)
	if err != nil {
		canonical = full // Opening it reports the error, or succeeds if it is a pipe.
	}
	loaded, known := f.traces[canonical]
	if !known {
		loaded.trace, loaded.err = loadTrace(full)
		f.traces[canonical] = loaded
	}
	return loaded.trace, loaded.err
}

func loadTrace(name string) (*shaper.Trace, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("cannot be opened as %q: %w", name, errors.Unwrap(err))
	}
	defer file.Close()
	return ReadTrace(file)
}
