// Package tunnel connects to the admin APIs of a cluster's dispatchers by port-forwarding,
// as kubectl does. The APIs listen only on their pods' loopback.
package tunnel

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/kube/cluster"
)

// NewAdminClients returns a client for one ready replica of each backend's dispatcher. One
// suffices, because replicas share their storage. The clients work until ctx ends.
func NewAdminClients(ctx context.Context, config *rest.Config, namespace string) ([]*admin.Client, error) {
	core, err := typedcore.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	pods, err := core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: cluster.PartLabel + "," + cluster.RoleLabel + "=" + cluster.Dispatcher})
	if err != nil {
		return nil, fmt.Errorf("finding the dispatchers: %w", err)
	}
	var clients []*admin.Client
	var backends []string
	for _, pod := range pods.Items {
		if backend := pod.Labels[cluster.PartLabel]; cluster.IsServing(&pod) && !slices.Contains(backends, backend) {
			backends = append(backends, backend)
			dial := func(context.Context, string, string) (net.Conn, error) { return dialAdminPort(ctx, config, core, &pod) }
			clients = append(clients, &admin.Client{Address: "localhost:" + formatAdminPort(&pod), Transport: &http.Transport{DialContext: dial}})
		}
	}
	if len(clients) == 0 {
		return nil, fmt.Errorf("no dispatcher is ready in the namespace %s", namespace)
	}
	return clients, nil
}

func formatAdminPort(pod *corev1.Pod) string {
	return strconv.Itoa(cluster.FindPort(pod, cluster.AdminPort))
}

func dialAdminPort(ctx context.Context, config *rest.Config, core *typedcore.CoreV1Client, pod *corev1.Pod) (net.Conn, error) {
	url := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	websocketDialer, err := portforward.NewSPDYOverWebsocketDialer(url, config)
	if err != nil {
		return nil, err
	}
	spdyDialer := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	session, _, err := portforward.NewFallbackDialer(websocketDialer, spdyDialer, httpstream.IsUpgradeFailure).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, fmt.Errorf("port-forwarding to %s: %w", pod.Name, err)
	}
	// The protocol requires the error stream to be created before the data stream.
	var data httpstream.Stream
	for _, streamType := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		header := http.Header{}
		header.Set(corev1.StreamType, streamType)
		header.Set(corev1.PortHeader, formatAdminPort(pod))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		if data, err = session.CreateStream(header); err != nil {
			session.Close()
			return nil, fmt.Errorf("port-forwarding to %s: %w", pod.Name, err)
		}
	}
	clientConn, tunnelConn := net.Pipe()
	closeTunnel := func() {
		tunnelConn.Close()
		session.Close()
	}
	context.AfterFunc(ctx, closeTunnel)
	for _, copyStream := range []func() (int64, error){
		func() (int64, error) { return io.Copy(tunnelConn, data) },
		func() (int64, error) { return io.Copy(data, tunnelConn) },
	} {
		go func() {
			_, _ = copyStream() // the client sees the connection end
			closeTunnel()
		}()
	}
	return clientConn, nil
}
