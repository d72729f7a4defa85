package cluster

import (
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// NewProbeMux serves the kubelet's probes at /healthz and /readyz.
func NewProbeMux(isReady func() bool) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !isReady() {
			http.Error(w, "starting or stopping", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// IsServing reports whether a pod is ready, and is not being deleted.
func IsServing(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue && !IsDeleting(pod)
		}
	}
	return false
}

// FindPort returns the number of a pod's named port, or zero.
func FindPort(pod *corev1.Pod, name string) int {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == name {
				return int(port.ContainerPort)
			}
		}
	}
	return 0
}

// FormatPodAddress returns the host:port of a pod's named port.
func FormatPodAddress(pod *corev1.Pod, name string) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(FindPort(pod, name)))
}
