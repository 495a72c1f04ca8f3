package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// Handler is an ordinary net/http handler.
func Handler(w http.ResponseWriter, r *http.Request) {
	event := struct{ Name string }{Name: "world"}
	if err := json.NewDecoder(r.Body).Decode(&event); err != nil && err != io.EOF {
		http.Error(w, "the body is not JSON: "+err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Println("greeting", event.Name) // What you print is this call's log.
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(map[string]string{"message": "Hello, " + event.Name + "!"})
}
