//go:build go1.21

// Package main here is compiled into the user's own, so every top-level name starts with "shim",
// which the server makes unique. Variables are initialised in the order of their files' names, and
// ours sort first: the function's environment is set before its own variables are.
package main

import "os"

type shimConfig struct {
	Revision  string            `json:"revision"`
	TimeoutMs int64             `json:"timeout_ms"`
	Env       map[string]string `json:"env"`
	Report    *struct {
		URL string `json:"url"`
		Key string `json:"key"`
	} `json:"report"`
}

var shimSettings = func() shimConfig {
	config := shimStart()
	for name, value := range config.Env {
		shimMust(os.Setenv(name, value))
	}
	return config
}()

func shimMust(err error) {
	if err != nil {
		panic(err)
	}
}
