package kube

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/tools/portforward"
)

const nodeName = "rig"

// startNode registers the node that pods run on. Of a kubelet's API it has only
// port-forwarding, which the API server authorises and passes on.
func (c *Cluster) startNode(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("/portForward/{namespace}/{pod}", c.forwardPort)
	server := httptest.NewTLSServer(mux)
	c.closers = append(c.closers, func() error { server.Close(); return nil })
	address := server.Listener.Addr().(*net.TCPAddr)
	_, err := c.Kube.CoreV1().Nodes().Create(ctx, &corev1.Node{Name: nodeName, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(address.Port)}},
	}}, metav1.CreateOptions{})
	return err
}

func (c *Cluster) forwardPort(w http.ResponseWriter, r *http.Request) {
	pods := c.Pods("")
	i := slices.IndexFunc(pods, func(p *Pod) bool { return p.Name == r.PathValue("pod") })
	if i < 0 {
		http.NotFound(w, r)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		if stream.Headers().Get(corev1.StreamType) != corev1.StreamTypeData {
			return nil
		}
		for _, address := range pods[i].addresses {
			if getPort(address) == stream.Headers().Get(corev1.PortHeader) {
				conn, err := net.Dial("tcp", address)
				if err != nil {
					return err
				}
				go func() {
					defer conn.Close()
					defer stream.Close()
					<-replied
					copyBidirectionally(stream, conn)
				}()
				return nil
			}
		}
		return net.ErrClosed
	})
	if session != nil {
		defer session.Close()
		<-session.CloseChan()
	}
}
