package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/network"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/resolver"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// reconcileAddresses returns a topic's ingress addresses, and creates a channel's Service.
// The addresses are published even while the topic is not ready, so that producers keep
// their destination and retry.
func (c *backendController) reconcileAddresses(ctx context.Context, r apis.Resource, security resolver.IngressSecurity) (status duck.AddressStatus, err error) {
	ref := apis.RefOf(r)
	host, path := network.GetServiceHostname(cluster.FormatComponentName(c.resolver.Kind.Backend, cluster.Dispatcher), c.Namespace), resolve.FormatLongPath(ref)
	if ref.Kind == apis.BrokerKind.Kind {
		path = resolve.FormatShortPath(ref)
	}
	addAddress := func(url kn.URL, caCerts *string) {
		address := duck.Addressable{Name: &url.Scheme, URL: &url, CACerts: caCerts}
		if security.OIDC {
			address.Audience = &security.Audience
		}
		status.Address, status.Addresses = &address, append(status.Addresses, address)
	}
	if security.HasCertificate {
		addAddress(kn.URL{Scheme: "https", Host: host, Path: path}, security.CACerts)
	} else if security.TLS {
		err = c.Settings.GetServerCertificate(ctx, c.resolver.Kind.Backend).Err
	}
	if security.Strict {
		return status, err
	}
	if name := c.resolver.GetServiceName(ref); name != "" {
		if err := c.ensureChannelService(ctx, r, name, host); err != nil {
			c.schedulePoll(r)
			return status, err
		}
		host, path = network.GetServiceHostname(name, ref.Namespace), ""
	}
	addAddress(kn.URL{Scheme: "http", Host: host, Path: path}, nil)
	return status, err
}

func (c *backendController) watchServices(ctx context.Context) {
	c.services = cluster.WatchKind[corev1.Service](ctx, c.Cluster, corev1.SchemeGroupVersion.WithKind("Service"),
		cluster.Scope{Labels: cluster.FormatSelector(c.resolver.Kind.Backend, channelServiceRole)})
	c.services.OnChange(func(s *corev1.Service) {
		if owner := metav1.GetControllerOf(s); owner != nil {
			c.enqueue(model.Ref{Kind: owner.Kind, Namespace: s.Namespace, Name: owner.Name})
		}
	})
}

const channelServiceRole = "channel"

// ensureChannelService creates or updates the ExternalName Service that gives channel its
// DNS name. It adopts an existing Service only if its controller has the channel's kind
// and name, as one created by Knative's controller does.
func (c *backendController) ensureChannelService(ctx context.Context, channel apis.Resource, name, target string) error {
	if s := c.services.Get(channel.GetNamespace(), name); s != nil && metav1.IsControlledBy(s, channel) && s.Spec.ExternalName == target {
		return nil
	}
	services := c.Core.Services(channel.GetNamespace())
	desired := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, OwnerReferences: cluster.NewOwnerReferences(channel),
			Labels: map[string]string{cluster.PartLabel: c.resolver.Kind.Backend, cluster.RoleLabel: channelServiceRole},
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target, Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
	_, err := services.Create(ctx, desired, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing, err := services.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// The owner's UID is ignored: a deleted channel of the same name may still own the Service.
	if owner := metav1.GetControllerOf(existing); owner == nil || owner.Kind != c.resolver.Kind.Channel || owner.Name != channel.GetName() {
		return fmt.Errorf("the Service %s has another owner", name)
	}
	desired.ResourceVersion = existing.ResourceVersion
	_, err = services.Update(ctx, desired, metav1.UpdateOptions{})
	return err
}
