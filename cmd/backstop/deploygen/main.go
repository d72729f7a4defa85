// Deploygen writes the directories of deploy/ from the resource types and from one
// set of templates, so that every backend is installed alike. It runs from the
// root of the workspace.
package main

import (
	"bytes"
	"embed"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"backstop.dev/inmemory"
	"backstop.dev/kafka"
	"backstop.dev/natsjetstream"
	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
)

// component is one directory: a backend, or the core.
type component struct {
	Name string
	// Kind is nil in the core.
	Kind      *apis.Kind
	ShortName string
	// Volatile is true where the dispatcher holds the events itself.
	Volatile bool
	// Secrets is "operator" where only the operator's namespace holds credentials
	// for the backend, and "anywhere" where a Broker's own may.
	Secrets string
}

var backends = []component{
	{Name: inmemory.Kind.Backend, Kind: inmemory.Kind, ShortName: "imc", Volatile: true},
	{Name: natsjetstream.Kind.Backend, Kind: natsjetstream.Kind, ShortName: "natsjsmc", Secrets: "operator"},
	{Name: kafka.Kind.Backend, Kind: kafka.Kind, ShortName: "kc", Secrets: "anywhere"},
}

// process is one Deployment.
type process struct {
	component
	Role string
}

// ID returns the name of the Deployment, Service and ServiceAccount.
func (p process) ID() string { return cluster.FormatComponentName(p.Name, p.Role) }

// As returns the component's process that has role.
func (p component) As(role string) process { return process{p, role} }

// Plural is the resource of the backend's channel kind.
func (p component) Plural() string { return cluster.GetAPIResource(p.Kind.ChannelKind()).Resource }

const header = "# Written by `make generate`. Do not edit: patch it from a kustomization of your own.\n"

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"backends": func() []component { return backends },
	"core":     func() component { return component{Name: cluster.Core} },
	"list":     func(items ...string) []string { return items },
	"join":     strings.Join,
	"marker":   cluster.FormatMarkerName, "serverSecret": cluster.FormatServerSecretName, "webhookSecret": cluster.FormatWebhookSecretName,
}).ParseFS(templateFiles, "templates/*"))

// generateFiles returns the files by their paths under deploy/.
func generateFiles() (map[string][]byte, error) {
	files, err := generateCRDFiles()
	if err != nil {
		return nil, err
	}
	render := func(path, name string, data any) error {
		out := bytes.NewBufferString(header)
		err := templates.ExecuteTemplate(out, name, data)
		files[path] = out.Bytes()
		return err
	}
	for _, p := range append([]component{{Name: cluster.Core}}, backends...) {
		names := []string{"kustomization.yaml", "config.yaml", "rbac.yaml", "controller.yaml", "webhook.yaml"}
		if p.Kind != nil {
			names = append(names, "dispatcher.yaml")
		}
		for _, name := range names {
			if err := render(p.Name+"/"+name, name, p); err != nil {
				return nil, err
			}
		}
	}
	files["oidc/kustomization.yaml"] = []byte(header + "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n- rbac.yaml\n")
	return files, render("oidc/rbac.yaml", "oidc.yaml", nil)
}

func main() {
	files, err := generateFiles()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range files {
		path := filepath.Join("deploy", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
