package admin

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

func TestTheStatusAndTheMetricsCountDroppedLogLines(t *testing.T) {
	reader, writer := io.Pipe()
	service, err := Start(config.Config{}, Options{Options: proxy.Options{Log: slog.New(slog.NewTextHandler(writer, nil))}})
	if err != nil {
		t.Fatal(err)
	}
	defer service.Close()
	defer reader.Close()
	const lines = 100_000 // This is far more than the log queue holds.
	for range lines {
		service.Log().Info("a line")
	}
	dropped := service.DroppedLogLines()
	if dropped == 0 {
		t.Fatal("no line was dropped")
	}

	status, err := json.Marshal(service.status(0, nil))
	if want := fmt.Sprintf(`"dropped_log_lines":%d,`, dropped); err != nil || !strings.Contains(string(status), want) {
		t.Errorf("want %s in %s: %v", want, status, err)
	}
	metrics := httptest.NewRecorder()
	service.metricsHandler().ServeHTTP(metrics, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	if want := fmt.Sprintf("# TYPE weir_dropped_log_lines_total counter\nweir_dropped_log_lines_total %d\n", dropped); !strings.Contains(metrics.Body.String(), want) {
		t.Errorf("want %s in %s", want, metrics.Body)
	}
}
