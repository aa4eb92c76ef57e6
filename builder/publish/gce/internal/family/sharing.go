package family

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
)

const (
	// imageUserRole on a project shares all its images. Wider roles do too, but every project has those.
	imageUserRole = "roles/compute.imageUser"
	// policyVersion is the one in which a binding with a condition keeps the name of its role.
	policyVersion = 3
)

// addSharing fills in SharedWith, from each image's IAM policy and the project's.
func (s *store) addSharing(ctx context.Context, images []publish.Image) error {
	everywhere, err := s.projectImageUsers(ctx)
	if err != nil {
		return err
	}
	for n, image := range images {
		i := s.listed[image.Name]
		if _, known := s.members[i.Id]; !known {
			if s.members[i.Id], err = s.imageMembers(ctx, i); err != nil {
				return err
			}
		}
		images[n].SharedWith = slices.Concat(s.members[i.Id], everywhere)
	}
	return nil
}

// imageMembers returns none for an image that is gone.
func (s *store) imageMembers(ctx context.Context, i *compute.Image) ([]string, error) {
	policy, err := client.Find(ctx, s.Client, "read the IAM policy of the image "+i.Name, func(ctx context.Context) (*compute.Policy, error) {
		return s.Compute.Images.GetIamPolicy(s.Project, i.Name).OptionsRequestedPolicyVersion(policyVersion).Context(ctx).Do()
	})
	if policy == nil {
		return nil, err
	}
	var members []string
	for _, binding := range policy.Bindings {
		members = append(members, binding.Members...)
	}
	return liveMembers(members), nil
}

func (s *store) projectImageUsers(ctx context.Context) ([]string, error) {
	var policy *cloudresourcemanager.Policy
	request := &cloudresourcemanager.GetIamPolicyRequest{Options: &cloudresourcemanager.GetPolicyOptions{RequestedPolicyVersion: policyVersion}}
	err := s.Call(ctx, client.ResourceManagerService, "read the IAM policy of the project "+s.Project, func(ctx context.Context) (err error) {
		policy, err = s.manager.Projects.GetIamPolicy(s.Project, request).Context(ctx).Do()
		return err
	})
	// This service does not name the permission that is missing.
	if e, ok := errors.AsType[*publish.APIError](err); ok && e.Status == http.StatusForbidden && e.Code == "forbidden" {
		e.Permission = "resourcemanager.projects.getIamPolicy"
	}
	if err != nil {
		return nil, err
	}
	var members []string
	for _, binding := range policy.Bindings {
		if binding.Role != imageUserRole {
			continue
		}
		for _, member := range binding.Members {
			members = append(members, member+" (through the project)")
		}
	}
	return liveMembers(members), nil
}

// liveMembers leaves out the accounts that have been deleted, which stay in a policy for a while.
func liveMembers(members []string) []string {
	return slices.DeleteFunc(client.SortedSet(members), func(member string) bool { return strings.HasPrefix(member, "deleted:") })
}
