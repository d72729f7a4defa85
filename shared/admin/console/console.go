// Package console is the web page of the admin address. Its scripts are plain
// JavaScript with types in comments, so that building Backstop needs only Go.
package console

import (
	"embed"
	"net/http"
)

//go:embed assets
var assets embed.FS

// Mount serves the page at the root, and what it loads under /assets.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "assets/index.html")
	})
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
}
