//go:build go1.21 && adapter

// The Fission adapter: FissionConsoleAdapter is the symbol that Fission's Go server looks up.

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	shimFrameType     = "application/vnd.fission-console.frame"
	shimMaxLogBytes   = 65536
	shimCutNote       = "\n[log cut at 64 KB]\n"
	shimEndOfCall     = "\x00end of call\x00"
	shimReportTimeout = 2 * time.Second
)

var (
	shimOneCall sync.Mutex
	shimWarm    bool
	shimPodLog  *os.File
	shimLogPipe *os.File
	shimLogs    chan string
)

func shimStart() (config shimConfig) {
	secrets := os.Getenv("CONSOLE_SECRETS_DIR")
	if secrets == "" {
		secrets = "/secrets"
	}
	files, _ := filepath.Glob(secrets + "/*/*/config.json")
	if len(files) == 0 {
		panic("the function's configuration is not under " + secrets)
	}
	text, err := os.ReadFile(files[0])
	shimMust(err)
	shimMust(json.Unmarshal(text, &config))
	for name, value := range config.Env {
		shimMust(os.Setenv(name, value))
	}

	output, pipe, err := os.Pipe()
	shimMust(err)
	shimPodLog, shimLogPipe, shimLogs = os.Stdout, pipe, make(chan string)
	os.Stdout, os.Stderr = pipe, pipe
	go shimCollectLogs(output)
	return config
}

// shimCollectLogs passes output on to the pod's log, and hands over each call's part as it ends.
func shimCollectLogs(output io.Reader) {
	var kept []byte
	// As large as the pipe, so that a read never splits the mark.
	chunk := make([]byte, 1<<20)
	for {
		size, err := output.Read(chunk)
		if err != nil {
			return
		}
		for index, part := range bytes.Split(chunk[:size], []byte(shimEndOfCall)) {
			if index > 0 {
				if len(kept) > shimMaxLogBytes {
					kept = append(kept[:shimMaxLogBytes-len(shimCutNote)], shimCutNote...)
				}
				shimLogs <- string(kept)
				kept = nil
			}
			shimPodLog.Write(part)
			if len(kept) <= shimMaxLogBytes {
				kept = append(kept, part...)
			}
		}
	}
}

// shimRun runs calls one at a time, so that each has its own log.
func shimRun(call shimCall, body []byte) shimAnswer {
	shimOneCall.Lock()
	defer shimOneCall.Unlock()
	// No sooner, or the server's own lines about loading us would be in the first call's log.
	if file, isFile := log.Writer().(*os.File); isFile && file.Name() == "/dev/stderr" {
		log.SetOutput(shimLogPipe)
	}
	answer := shimServe(call, body)
	if _, err := shimLogPipe.WriteString(shimEndOfCall); err == nil {
		answer.Logs = <-shimLogs
	}
	answer.Cold, shimWarm = !shimWarm, true
	return answer
}

// FissionConsoleAdapter serves the console's frames, and plain requests such as the timer's.
func FissionConsoleAdapter(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Content-Type") != shimFrameType {
		shimServePlainRequest(w, r)
		return
	}
	var call shimCall
	body, err := shimReadFrame(r.Body, &call)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer := shimAnswer{Stale: true}
	if call.Revision == shimSettings.Revision {
		answer = shimRun(call, body)
	}
	answer.Pod, _ = os.Hostname()
	var frame bytes.Buffer
	shimWriteFrame(&frame, answer, answer.body)
	w.Header().Set("Content-Type", shimFrameType)
	// Fission's router now and then cuts off an answer that has no length.
	w.Header().Set("Content-Length", fmt.Sprint(frame.Len()))
	frame.WriteTo(w)
}

func shimServePlainRequest(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	call := shimCall{
		ID: shimNewID(), Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.RawQuery,
		Headers: [][2]string{{"host", r.Host}}, TimeoutMs: shimSettings.TimeoutMs,
	}
	for name, values := range r.Header {
		for _, value := range values {
			call.Headers = append(call.Headers, [2]string{name, value})
		}
	}
	started := time.Now()
	answer := shimRun(call, body)
	if answer.Error != nil {
		fmt.Fprintf(shimPodLog, "%s\n%s", answer.Error.Message, answer.Error.Trace)
		answer.Status, answer.body = http.StatusInternalServerError, []byte("Internal Server Error")
	}

	if trigger := r.Header.Get("X-Fission-Timer-Name"); trigger != "" {
		err := shimReport(map[string]any{
			"id": call.ID, "trigger": trigger, "revision": shimSettings.Revision,
			"started_at_ms": started.UnixMilli(), "duration_ms": time.Since(started).Milliseconds(),
			"status": answer.Status, "cold": answer.Cold, "error": answer.Error, "logs": answer.Logs,
		})
		if err != nil {
			fmt.Fprintln(shimPodLog, "could not report a scheduled call:", err)
		}
		if answer.Status == http.StatusNotFound {
			answer.Status = http.StatusOK
		}
	}
	for _, header := range answer.Headers {
		w.Header().Add(header[0], header[1])
	}
	w.WriteHeader(answer.Status)
	w.Write(answer.body)
}

func shimReport(call map[string]any) error {
	target := shimSettings.Report
	if target == nil {
		return nil
	}
	body, err := json.Marshal(call)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, target.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Console-Report-Key", target.Key)
	// Not through a proxy that the function's own variables may name.
	client := http.Client{Timeout: shimReportTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	return nil
}

// shimNewID returns a random UUID.
func shimNewID() string {
	var id [16]byte
	rand.Read(id[:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
