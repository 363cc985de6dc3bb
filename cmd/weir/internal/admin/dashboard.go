package admin

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/weir/weir/config"
)

var (
	//go:embed dashboard/index.html
	markup string
	//go:embed dashboard/style.css
	style string
	//go:embed dashboard/chart.js
	chartScript string
	//go:embed dashboard/app.js
	appScript string
)

// dashboard returns the page, and a Content Security Policy that allows only the page's own
// script and style. Both are inlined, so that the page is the only route served without a token.
var dashboard = sync.OnceValues(func() (page, policy string) {
	var profiles strings.Builder
	for _, p := range config.Profiles() {
		fmt.Fprintf(&profiles, "<option>%s</option>", p.Name)
	}
	// A browser normalizes line endings before it hashes, and a Git checkout may have CRLF.
	script := strings.ReplaceAll(chartScript+appScript, "\r", "")
	style := strings.ReplaceAll(style, "\r", "")
	page = strings.NewReplacer("/*style*/", style, "/*script*/", script, "<!--profiles-->", profiles.String()).Replace(markup)
	return page, fmt.Sprintf(
		"default-src 'none'; script-src %s; style-src %s; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
		hashSource(script), hashSource(style))
})

// hashSource returns the hash-source expression that allows an inline script or style.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func writeDashboard(w http.ResponseWriter, status int) {
	page, policy := dashboard()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	w.WriteHeader(status)
	fmt.Fprint(w, page)
}
