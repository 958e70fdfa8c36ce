"""The interpretable eye disease screening system (IEDSS) of Cao et al., eClinicalMedicine 2022."""
