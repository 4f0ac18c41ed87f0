#include "compat.h"

#include "bgworker/consumer/tenancy.h"
#include "store/shared.h"

static Oid tenant;
static Oid successor;

/* Only the database's one consumer touches next_tenant. */
void
tenancy_begin(void)
{
	tenant = shared_own_database()->next_tenant;
	shared_own_database()->next_tenant = InvalidOid;
}

/* Call for a role that has work. Those turned away follow in the order of their OIDs, round and round. */
bool
tenancy_admits(Oid role)
{
	if (!OidIsValid(tenant))
		tenant = role;
	if (role != tenant && (!OidIsValid(successor) || role - tenant < successor - tenant))
		successor = role;
	return role == tenant;
}

bool
tenancy_is_contested(void)
{
	return OidIsValid(successor);
}

void
tenancy_hand_over(void)
{
	shared_own_database()->next_tenant = successor;
}
