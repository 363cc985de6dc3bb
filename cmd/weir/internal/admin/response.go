package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

// An ErrorResponse is the body of every error that the API returns.
type ErrorResponse struct {
	Message string `json:"error"`
	// Key repeats the key of the first problem.
	Key      string    `json:"key,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// A Problem is a [config.Error] with the field names of the API.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Problem string `json:"problem"`
}

// invalid returns the error for a bad value in a request.
func invalid(key, problem string) error { return config.Errors{{Key: key, Problem: problem}} }

// writeFailure writes an error with the HTTP status that fits its type.
func writeFailure(w http.ResponseWriter, err error) {
	status := http.StatusConflict // Any other error is like a port in use, or a missing file.
	switch {
	case errors.As(err, new(config.Errors)):
		status = http.StatusBadRequest
	case errors.Is(err, config.ErrNoTarget):
		status = http.StatusNotFound
	case errors.As(err, new(*http.MaxBytesError)):
		status, err = http.StatusRequestEntityTooLarge, errors.New("the body is larger than the limit of "+config.FormatSize(maxBodySize))
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, err = http.StatusRequestTimeout, errors.New("the body took too long to arrive")
	case errors.Is(err, proxy.ErrStopping):
		status = http.StatusServiceUnavailable
	}
	writeError(w, status, err)
}

func writeError(w http.ResponseWriter, status int, err error) {
	const maxProblems = 100
	body := ErrorResponse{Message: err.Error()}
	problems, _ := errors.AsType[config.Errors](err)
	for _, p := range problems[:min(len(problems), maxProblems)] {
		body.Key = problems[0].Key
		body.Problems = append(body.Problems, Problem(*p))
	}
	writeJSON(w, status, body)
}

func writeJSON[T Status | ReloadResult | ErrorResponse](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // An error means that the client has gone.
}
