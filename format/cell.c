#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "format/cell.h"

/* Allocates in the current memory context. */
void
cell_type_init(CellType *type, Oid oid)
{
	type->base_type = getBaseType(oid);
	Oid output;
	bool is_varlena;
	getTypeOutputInfo(type->base_type, &output, &is_varlena);
	fmgr_info(output, &type->output);
}

/* A detoasted text. */
Datum
cell_text(CellType *type, Datum value)
{
	PinnedSettings pinned = {};

	if (type->base_type == TEXTOID || type->base_type == VARCHAROID || type->base_type == BPCHAROID)
		return PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	pinned_settings_prepare_call(&pinned, type->output.fn_oid);
	char *text = OutputFunctionCall(&type->output, value);
	pinned_settings_end(&pinned);
	return CStringGetTextDatum(text);
}

/* As outbox.emit() encodes a payload. */
EncodedValue
cell_encode(const CellType *type, Datum value)
{
	PinnedSettings pinned = {};
	EncodedValue encoded = value_encode(value, type->base_type, &pinned);

	pinned_settings_end(&pinned);
	return encoded;
}
