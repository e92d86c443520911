// Stands in for Pyroscope's ingest API on loopback, with the JFR parser that Pyroscope uses.
// It prints its URL, and then a line of JSON for each upload that it accepts.
//
//	pyroscope MOOD_FILE [CERTIFICATE KEY]
//
// While MOOD_FILE holds an HTTP status, or "hang", that is the answer to every request.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/grafana/jfr-parser/pprof"
)

type upload struct {
	Service       string            `json:"service"`
	Labels        map[string]string `json:"labels"`
	Start         int64             `json:"start"`
	End           int64             `json:"end"`
	Authorization string            `json:"authorization"`
	Tenant        string            `json:"tenant"`
	Totals        map[string]int64  `json:"totals"` // by sample type, such as "process_cpu:cpu"
	Functions     map[string]bool   `json:"functions"`
}

var (
	namePattern = regexp.MustCompile(`^([\w.-]+)\{(\w+=[^{},=]+(?:,\w+=[^{},=]+)*)\}$`)
	printing    sync.Mutex
)

func number(request *http.Request, name string, otherwise int64) int64 {
	value, err := strconv.ParseInt(request.URL.Query().Get(name), 10, 64)
	if err != nil {
		return otherwise
	}
	return value
}

func parse(request *http.Request, body []byte) (*upload, error) {
	name := namePattern.FindStringSubmatch(request.URL.Query().Get("name"))
	if name == nil || request.URL.Query().Get("format") != "jfr" {
		return nil, fmt.Errorf("bad parameters: %s", request.URL.RawQuery)
	}
	result := &upload{
		Service: name[1], Start: number(request, "from", 0), End: number(request, "until", 0),
		Authorization: request.Header.Get("Authorization"), Tenant: request.Header.Get("X-Scope-OrgID"),
		Labels: map[string]string{}, Totals: map[string]int64{}, Functions: map[string]bool{},
	}
	for _, label := range strings.Split(name[2], ",") {
		key, value, _ := strings.Cut(label, "=")
		result.Labels[key] = value
	}
	input := &pprof.ParseInput{
		StartTime: time.Unix(0, result.Start), EndTime: time.Unix(0, result.End),
		SampleRate: number(request, "sampleRate", 100),
	}
	profiles, err := pprof.ParseJFR(body, input, nil)
	if err != nil {
		return nil, err
	}
	for _, each := range profiles.Profiles {
		profile := each.Profile
		for _, sample := range profile.Sample {
			for i, value := range sample.Value {
				result.Totals[each.Metric+":"+profile.StringTable[profile.SampleType[i].Type]] += value
			}
		}
		for _, function := range profile.Function {
			result.Functions[profile.StringTable[function.Name]] = true
		}
	}
	return result, nil
}

func ingest(response http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	mood, _ := os.ReadFile(os.Args[1])
	if string(mood) == "hang" {
		<-request.Context().Done()
		return
	}
	if status, err := strconv.Atoi(string(mood)); err == nil {
		http.Error(response, "not in the mood", status)
		return
	}
	result, err := parse(request, body)
	if err != nil {
		http.Error(response, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	printing.Lock()
	defer printing.Unlock()
	json.NewEncoder(os.Stdout).Encode(result)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("POST /ingest", ingest)
	if len(os.Args) == 4 {
		fmt.Printf("https://%s\n", listener.Addr())
		log.Fatal(http.ServeTLS(listener, nil, os.Args[2], os.Args[3]))
	}
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
