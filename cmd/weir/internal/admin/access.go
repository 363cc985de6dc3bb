package admin

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/weir/weir/cmd/weir/internal/web"
)

// checkAccess wraps every route of the admin server. It rejects cross-origin requests, and
// requires the token if there is one. Without a token it checks the Host header instead,
// against DNS rebinding.
func (s *Service) checkAccess(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		token := *s.token.Load()
		isDashboard := r.Method == http.MethodGet && r.URL.Path == "/"

		var forbidden error
		if !isDashboard { // Another site may link to the dashboard, whose page holds no data.
			forbidden = web.CheckOrigin(r)
		}
		if token == "" { // With a token, a reverse proxy may pass on any host name.
			forbidden = cmp.Or(forbidden, web.CheckHost(r))
		}
		switch {
		case forbidden != nil:
			writeError(w, http.StatusForbidden, forbidden)
		case token == "" || web.HasBearerToken(r, string(token)):
			next.ServeHTTP(w, r)
		case isDashboard:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeDashboard(w, http.StatusUnauthorized) // The page prompts for the token.
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, errors.New("the token is missing or wrong"))
		}
	})
}

// rejectWebPages wraps the metrics server, which has no token. It rejects cross-origin
// requests and DNS rebinding.
func rejectWebPages(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := cmp.Or(web.CheckOrigin(r), web.CheckHost(r)); err != nil {
			writeError(w, http.StatusForbidden, err)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
