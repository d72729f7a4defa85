package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
)

// Dispatcher is the replicas of `backstop serve` that serve the same resources. It
// is a conformance.Deployment, Supervisor, ManifestReader and Operator.
type Dispatcher struct {
	Operator
	binary, directory string
	flags             []string
	manifest          manifest

	mu         sync.Mutex
	replicas   []*Replica
	startCount int
}

// Replica is one running `backstop serve`.
type Replica struct {
	*Process
	// Ingress and Admin are its addresses, as host:port.
	Ingress, Admin string

	manifestPath, logPath string
}

// New returns a Dispatcher with no replica yet. It keeps its manifest, data and
// logs in dir, and adds flags to each replica's command line.
func New(dir string, flags ...string) (*Dispatcher, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	return NewWithBinary(binary, dir, flags...)
}

// NewWithBinary is like New, for another build of backstop.
func NewWithBinary(binary, dir string, flags ...string) (*Dispatcher, error) {
	d := &Dispatcher{binary: binary, directory: dir, flags: flags}
	d.Running = d.Replicas
	d.manifest.resources = resourceSet{}
	d.manifest.overridesByPath = map[string]resourceSet{}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return d, d.manifest.apply([]conformance.Resource{sentinelChannel})
}

// Replicas returns the running replicas, oldest first.
func (d *Dispatcher) Replicas() []*Replica {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.replicas)
}

// Scale implements conformance.Supervisor.
func (d *Dispatcher) Scale(ctx context.Context, n int) error {
	for len(d.Replicas()) < n {
		if err := d.startReadyReplica(ctx); err != nil {
			return err
		}
	}
	for all := d.Replicas(); len(all) > n; all = d.Replicas() {
		newest := all[len(all)-1]
		err := newest.Stop(ctx)
		d.removeReplica(newest)
		if err != nil {
			return fmt.Errorf("stopping cleanly: %w", err)
		}
	}
	return nil
}

// Kill implements conformance.Supervisor.
func (d *Dispatcher) Kill(context.Context) error {
	all := d.Replicas()
	if len(all) == 0 {
		return errNoReplica
	}
	defer d.removeReplica(all[0])
	return all[0].Kill()
}

// Close terminates every replica. It fails if one had already exited.
func (d *Dispatcher) Close() (err error) {
	for _, r := range d.Replicas() {
		err = errors.Join(err, r.Close())
		d.removeReplica(r)
	}
	return err
}

var errNoReplica = errors.New("no replica is running")

func (d *Dispatcher) removeReplica(removed *Replica) {
	d.manifest.removeFile(removed.manifestPath)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replicas = slices.DeleteFunc(d.replicas, func(r *Replica) bool { return r == removed })
}

func (d *Dispatcher) addReplica(r *Replica) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replicas = append(d.replicas, r)
}

// StartReplica implements conformance.ManifestReader.
func (d *Dispatcher) StartReplica(context.Context) error {
	r, err := d.startProcess()
	if err != nil {
		return err
	}
	d.addReplica(r)
	return nil
}

// startReadyReplica adds a replica only once it is ready, so that Addresses omits it until then.
func (d *Dispatcher) startReadyReplica(ctx context.Context) error {
	r, err := d.startProcess()
	if err != nil {
		return err
	}
	if err := r.Await(ctx, func() error { return checkStatusOK(ctx, "http://"+r.Admin+"/readyz") }); err != nil {
		d.manifest.removeFile(r.manifestPath)
		return errors.Join(fmt.Errorf("starting a replica: %w\n%s", err, readLogTail(r.logPath)), r.Kill())
	}
	d.addReplica(r)
	return nil
}

func (d *Dispatcher) startProcess() (*Replica, error) {
	ingress, ingressErr := rig.FreeAddress()
	admin, adminErr := rig.FreeAddress()
	if err := errors.Join(ingressErr, adminErr); err != nil {
		return nil, err
	}
	d.startCount++
	name := fmt.Sprintf("replica-%03d", d.startCount)
	r := &Replica{
		Ingress:      ingress,
		Admin:        admin,
		manifestPath: filepath.Join(d.directory, "manifest", name, "resources.json"),
		logPath:      filepath.Join(d.directory, name+".log"),
	}
	err := d.manifest.addFile(r.manifestPath)
	if err == nil {
		args := []string{"serve", "-f", r.manifestPath, "--listen", ingress, "--admin", admin, "--data-dir", filepath.Join(d.directory, "data")}
		r.Process, err = StartProcess(r.logPath, exec.Command(d.binary, append(args, d.flags...)...))
	}
	if err != nil {
		d.manifest.removeFile(r.manifestPath)
		return nil, err
	}
	return r, nil
}

func checkStatusOK(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s responded %s", url, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// Logs returns the end of the output of each replica, running or not.
func (d *Dispatcher) Logs() (text string) {
	logs, _ := filepath.Glob(filepath.Join(d.directory, "replica-*.log")) // The pattern is well formed.
	for _, log := range logs {
		text += fmt.Sprintf("--- %s\n%s", filepath.Base(log), readLogTail(log))
	}
	return text
}

func readLogTail(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-6<<10):])
}

// Apply implements conformance.Deployment.
func (d *Dispatcher) Apply(_ context.Context, resources ...conformance.Resource) error {
	return d.manifest.apply(resources)
}

// ApplyToReplica implements conformance.ManifestReader.
func (d *Dispatcher) ApplyToReplica(ctx context.Context, index int, resources ...conformance.Resource) error {
	replicas := d.Replicas()
	if index < 0 || index >= len(replicas) {
		return fmt.Errorf("replica index %d is out of range: %d replicas are running", index, len(replicas))
	}
	replica := replicas[index]
	generation, err := d.manifest.applyToFile(replica.manifestPath, resources)
	if err != nil {
		return err
	}
	for _, r := range resources {
		if err := replica.Await(ctx, func() error { return checkReady(ctx, replica.newAdminClient(), r, generation) }); err != nil {
			return err
		}
	}
	return nil
}

// Admit implements conformance.Deployment with `backstop validate`.
func (d *Dispatcher) Admit(ctx context.Context, resources ...conformance.Resource) error {
	dir, err := os.MkdirTemp(d.directory, "admit-")
	if err != nil {
		return err
	}
	if err := WriteManifest(filepath.Join(dir, "resources.json"), resources); err != nil {
		return err
	}
	validate := exec.CommandContext(ctx, d.binary, "validate", "-f", "resources.json")
	validate.Dir = dir // The path contains the test's name, which must not appear in the error.
	if output, err := validate.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// Addresses implements conformance.Deployment.
func (d *Dispatcher) Addresses(_ context.Context, topic conformance.Resource) ([]conformance.Address, error) {
	var addresses []conformance.Address
	for _, r := range d.Replicas() {
		addresses = append(addresses, conformance.Address{URL: "http://" + r.Ingress + "/" + topic.Metadata.Namespace + "/" + topic.Metadata.Name})
	}
	return addresses, nil
}
