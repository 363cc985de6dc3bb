package config

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// MaxFileSize is the size of the largest file that is read.
const MaxFileSize = 4 << 20

// Load reads a TOML file. A problem with its contents is of type [Errors].
func Load(name string) (Config, error) {
	file, err := os.Open(name)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	document, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return Config{}, err
	}
	return Parse(name, document)
}

// Parse reads a TOML document, as if from a file of that name: relative paths
// start at its folder. Problems are of type [Errors].
func Parse(name string, document []byte) (Config, error) {
	config, errs := parse(filepath.Dir(name), document)
	for _, e := range errs {
		e.File = name
	}
	return config, errs.orNil()
}

func parse(dir string, document []byte) (Config, Errors) {
	if len(document) > MaxFileSize {
		return Config{}, Errors{{Problem: "the file is larger than the limit of " + FormatSize(MaxFileSize)}}
	}
	document, err := io.ReadAll(Decode(bytes.NewReader(document)))
	if bad, ok := errors.AsType[*encodingError](err); ok {
		return Config{}, Errors{{Line: bad.line, Problem: "this line " + badEncoding}}
	} else if err != nil {
		return Config{}, Errors{{Problem: err.Error()}}
	}

	entries, badSyntax := scan(document)
	b := newBuilder(dir)
	b.addAll(entries)
	if badSyntax != nil {
		// What seems to be missing may stand below that line.
		return Config{}, append(b.errs, badSyntax)
	}
	config, errs := b.finish()
	if errs != nil {
		return Config{}, errs
	}
	if err := checkTables(document); err != nil {
		return Config{}, Errors{err}
	}
	return config, nil
}
