// Fills in the results of a file of expressions with Go's own text/template and sprig.
//
//	apt-get install golang-go golang-github-masterminds-sprig-dev golang-k8s-sigs-yaml-dev
//	GO111MODULE=off GOPATH=/usr/share/gocode go run main.go ../samples/render/hardware-map.json < in.jsonl > out.jsonl
package main

import (
	"encoding/json"
	"os"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig"
	"sigs.k8s.io/yaml"
)

type expression struct {
	Template string  `json:"template"`
	Rendered *string `json:"rendered,omitempty"`
	Error    bool    `json:"error,omitempty"`
}

func render(source string, variables []byte) (string, error) {
	var data map[string]any
	if err := json.Unmarshal(variables, &data); err != nil {
		panic(err)
	}
	functions := sprig.HermeticTxtFuncMap()
	functions["toYaml"] = func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(text), "\n"), err
	}
	functions["fromYaml"] = func(text string) (value any, err error) {
		err = yaml.Unmarshal([]byte(text), &value)
		return
	}
	parsed, err := template.New("expression").Option("missingkey=error").Funcs(functions).Parse(source)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = parsed.Execute(&text, data)
	return text.String(), err
}

func main() {
	variables, err := os.ReadFile(os.Args[1])
	if err != nil {
		panic(err)
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	for in.More() {
		var given expression
		if err := in.Decode(&given); err != nil {
			panic(err)
		}
		result := expression{Template: given.Template, Error: true}
		if text, err := render(given.Template, variables); err == nil {
			result = expression{Template: given.Template, Rendered: &text}
		}
		out.Encode(result)
	}
}
