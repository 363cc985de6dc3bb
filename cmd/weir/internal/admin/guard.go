package admin

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/weir/weir/cmd/weir/internal/web"
)

// guard stands before every route of the API.
func (s *Service) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		token, page := *s.token.Load(), r.Method == http.MethodGet && r.URL.Path == "/"

		var foreign error
		if !page { // a link may lead to the page, which holds no data
			foreign = web.CheckOrigin(r)
		}
		if token == "" { // with one, a reverse proxy may use any name
			foreign = cmp.Or(foreign, web.CheckHost(r))
		}
		switch {
		case foreign != nil:
			writeError(w, http.StatusForbidden, foreign)
		case token == "" || web.Bears(r, string(token)):
			next.ServeHTTP(w, r)
		case page:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeDashboard(w, http.StatusUnauthorized) // which asks for the token
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, errors.New("the token is missing or wrong"))
		}
	})
}

// fromNoWebPage guards a server that has no token.
func fromNoWebPage(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := cmp.Or(web.CheckOrigin(r), web.CheckHost(r)); err != nil {
			writeError(w, http.StatusForbidden, err)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
