//go:build go1.21

// Package main here is compiled into the user's own, so every top-level name starts with "shim",
// which the server makes unique. Variables are initialised in the order of their files' names, and
// ours sort first: shimStart runs before the function's own variables are set.
//
// The user's package may declare its own delete, close, copy, new, clear, min or max, so these
// files use none of those built-in functions.
package main

type shimConfig struct {
	Revision     string            `json:"revision"`
	HandlerStyle string            `json:"handler_style"`
	TimeoutMs    int64             `json:"timeout_ms"`
	Env          map[string]string `json:"env"`
	Report       *struct {
		URL string `json:"url"`
		Key string `json:"key"`
	} `json:"report"`
}

var shimSettings = shimStart()

func shimIsApp() bool { return shimSettings.HandlerStyle == "app" }

func shimMust(err error) {
	if err != nil {
		panic(err)
	}
}
