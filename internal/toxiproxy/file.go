package toxiproxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/weir/weir/config"
)

// Load populates the server from a JSON file. A problem with the file is of type
// [config.Errors].
func (s *Server) Load(name string) error {
	problem := func(line int, text string) error { return config.Errors{{File: name, Line: line, Problem: text}} }
	file, err := os.Open(name)
	if err != nil {
		return problem(0, errors.Unwrap(err).Error())
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(config.Decode(file), config.MaxFileSize+1))
	if err != nil {
		return problem(0, err.Error())
	} else if len(text) > config.MaxFileSize {
		return problem(0, "the file is larger than the limit of "+config.FormatSize(config.MaxFileSize))
	}

	const example = `: write a list like [{"name": "db", "listen": "127.0.0.1:5433", "upstream": "db:5432"}]`
	var entries []proxyChange
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:max(0, offset-1)], []byte("\n")) }
	err = json.Unmarshal(text, &entries)
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		return problem(lineAt(bad.Offset), "not valid JSON ("+bad.Error()+")"+example)
	} else if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return config.Errors{{File: name, Line: lineAt(bad.Offset), Key: bad.Field, Problem: "a JSON " + bad.Value + " does not belong here" + example}}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err = s.populate(entries); err != nil && asError(err).Status == http.StatusBadRequest {
		return problem(0, err.Error())
	}
	return err
}
