package main

import "net/http"

// Handler stands for the user's function when this folder is vetted. It is not shipped.
func Handler(http.ResponseWriter, *http.Request) {}
