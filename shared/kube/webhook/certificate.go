package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	admissionregistration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"
	certificates "knative.dev/pkg/webhook/certificates/resources"

	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/wake"
)

const (
	certificateLifetime = 365 * 24 * time.Hour
	renewBefore         = 30 * 24 * time.Hour
	checkPeriod         = 10 * time.Second
	// previousCAKey is the Secret's key for the previous CA, which stays in caBundle because
	// other replicas may still serve the old certificate.
	previousCAKey = "former-ca-cert.pem"
)

// CertificateManager maintains a webhook's self-signed certificate. Replicas share it
// through a Secret, and each writes its CA to the webhook configurations.
type CertificateManager struct {
	Cluster *cluster.Cluster
	// Part is a backend's name, or cluster.Core.
	Part string

	pair atomic.Pointer[tls.Certificate]
}

// IsReady reports whether there is a certificate that the API server trusts.
func (m *CertificateManager) IsReady() bool { return m.pair.Load() != nil }

// NewTLSConfig returns the configuration of the webhook's listener.
func (m *CertificateManager) NewTLSConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair := m.pair.Load(); pair != nil {
			return pair, nil
		}
		return nil, errors.New("there is no certificate yet")
	}}
}

// Run creates, renews and publishes the certificate until ctx ends.
func (m *CertificateManager) Run(ctx context.Context) {
	for ctx.Err() == nil {
		attemptCtx, cancel := context.WithTimeout(ctx, checkPeriod)
		err := m.reconcileCertificate(attemptCtx)
		cancel()
		if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
			m.Cluster.Log.Warn("cannot reconcile the webhook's certificate; trying again", "error", err)
		}
		delay := checkPeriod
		if !m.IsReady() {
			delay = time.Second
		}
		wake.Sleep(ctx, delay)
	}
}

func (m *CertificateManager) reconcileCertificate(ctx context.Context) error {
	secrets := m.Cluster.Core.Secrets(m.Cluster.Namespace)
	secret, err := secrets.Get(ctx, cluster.FormatWebhookSecretName(m.Part), metav1.GetOptions{})
	if err != nil {
		return err
	}
	pair, err := parseKeyPair(secret)
	if err != nil || time.Until(pair.Leaf.NotAfter) < renewBefore {
		key, certificate, caCert, err := certificates.CreateCerts(logging.WithLogger(ctx, zap.NewNop().Sugar()),
			cluster.FormatComponentName(m.Part, cluster.Webhook), m.Cluster.Namespace, time.Now().Add(certificateLifetime))
		if err != nil {
			return err
		}
		secret.Data = map[string][]byte{
			certificates.ServerKey: key, certificates.ServerCert: certificate, certificates.CACert: caCert,
			previousCAKey: secret.Data[certificates.CACert],
		}
		// If replicas race, one update succeeds. The others get a conflict and reread the Secret.
		if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
			return err
		}
		return m.reconcileCertificate(ctx)
	}
	bundle := slices.Concat(secret.Data[certificates.CACert], secret.Data[previousCAKey])
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		if err := m.patchCABundle(ctx, kind, bundle); err != nil {
			return err
		}
	}
	m.pair.Store(&pair)
	return nil
}

func parseKeyPair(secret *corev1.Secret) (tls.Certificate, error) {
	return tls.X509KeyPair(secret.Data[certificates.ServerCert], secret.Data[certificates.ServerKey])
}

func (m *CertificateManager) patchCABundle(ctx context.Context, kind string, bundle []byte) error {
	name := cluster.FormatComponentName(m.Part, cluster.Webhook)
	client := m.Cluster.Dynamic.Resource(cluster.GetAPIResource(admissionregistration.SchemeGroupVersion.WithKind(kind)))
	found, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// Mutating and validating configurations have the same webhooks[].clientConfig.
	var configuration admissionregistration.ValidatingWebhookConfiguration
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, &configuration); err != nil {
		return err
	}
	var patch []cluster.Fields
	for i, hook := range configuration.Webhooks {
		if !bytes.Equal(hook.ClientConfig.CABundle, bundle) {
			patch = append(patch, cluster.Fields{"op": "add", "path": fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i), "value": bundle})
		}
	}
	if len(patch) > 0 {
		body, _ := json.Marshal(patch) // strings and bytes
		_, err = client.Patch(ctx, name, types.JSONPatchType, body, metav1.PatchOptions{})
	}
	return err
}
