package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// App may be any http.Handler, such as a router from Gin, Chi or Echo.
var App http.Handler = routes()

func routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/", hello)
	mux.HandleFunc("/stream", stream)
	return mux
}

func hello(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(map[string]string{"message": "Hello, world!", "path": r.URL.Path})
}

func stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, word := range strings.Fields("Each word is sent as it is written") {
		fmt.Fprintf(w, "data: %s\n\n", word)
		http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done(): // The caller has left.
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}
