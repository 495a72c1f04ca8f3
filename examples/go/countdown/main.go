// A net/http application: a page, and the server-sent events that it shows.
package main

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

const (
	longest = 50 // Seconds, within the default timeout.
	page    = `<!doctype html>
<title>Countdown</title>
<h1></h1>
<script>
  const events = new EventSource("events?from=10");
  events.onmessage = ({ data }) => {
    document.querySelector("h1").textContent = data;
    if (data === "0") events.close();
  };
</script>
`
)

// App is the entrypoint.
var App http.Handler = routes()

func routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/", showPage)
	mux.HandleFunc("/events", countDown)
	return mux
}

func showPage(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/" {
		http.NotFound(w, r)
		return
	}
	io.WriteString(w, page)
}

func countDown(w http.ResponseWriter, r *http.Request) {
	left, err := strconv.Atoi(r.URL.Query().Get("from"))
	if err != nil || left < 0 || left > longest {
		http.Error(w, fmt.Sprint("from must be 0 to ", longest), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	seconds := time.NewTicker(time.Second)
	defer seconds.Stop()
	for ; ; left-- {
		fmt.Fprintf(w, "data: %d\n\n", left)
		if http.NewResponseController(w).Flush() != nil || left == 0 {
			return
		}
		select {
		case <-seconds.C:
		case <-r.Context().Done():
			fmt.Println("the caller left at", left)
			return
		}
	}
}
