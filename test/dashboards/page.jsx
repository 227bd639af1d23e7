// The page that Splunk Web would be: one view, with the tokens of its address.
import React from 'react';
import { createRoot } from 'react-dom/client';
import { DashboardContextProvider } from '@splunk/dashboard-context';
import { DashboardCore } from '@splunk/dashboard-core';
import { createSchemaBasedOnPresets } from '@splunk/dashboard-definition';
import preset from '@splunk/dashboard-presets/EnterpriseViewOnlyPreset';
import { mapTokensToURL, mapURLToTokens, migrateToTabsLayout } from '@splunk/dashboard-utils';
import { DashboardValidator } from '@splunk/dashboard-validation';
import { SplunkThemeProvider } from '@splunk/themes';

// Splunk's validator accepts any option name, so names are looked up in the schemas that it is built from.
function unknownOptions(options, properties, where) {
  return Object.entries(options ?? {}).flatMap(([name, value]) => {
    if (!properties[name]) return [`${where}: unknown option ${name}`];
    const each = properties[name].patternProperties?.['.*']?.properties;
    return each ? Object.values(value).flatMap((inner) => unknownOptions(inner, each, where)) : [];
  });
}

// The views keep the layout without tabs, which every 9.x reads and later versions convert, as here, when they load it.
window.validate = (definition) => {
  const validator = new DashboardValidator();
  const broken = validator.setSchema(createSchemaBasedOnPresets(preset));
  if (broken) throw broken;
  const panels = [
    ...Object.values(definition.visualizations),
    ...Object.values(definition.inputs ?? {}),
    ...Object.entries(definition.defaults.visualizations).map(([type, panel]) => ({ type, ...panel })),
  ];
  return [
    ...(validator.validate(migrateToTabsLayout({ definition }).definition) ?? []).map((error) => `${error.instancePath}: ${error.message}`),
    ...panels.flatMap(({ type, options }) => {
      const schema = (preset.visualizations[type] ?? preset.inputs[type]).config.optionsSchema;
      return unknownOptions(options, schema.extend?.anyOf[0].properties ?? schema, type);
    }),
  ];
};

async function show() {
  const view = await (await fetch(`/views/${location.pathname.split('/').pop()}.xml`)).text();
  window.definition = JSON.parse(new DOMParser().parseFromString(view, 'text/xml').querySelector('definition').textContent);
  createRoot(document.getElementById('view')).render(
    <SplunkThemeProvider family="enterprise" colorScheme="light" density="comfortable">
      <DashboardContextProvider
        preset={preset}
        initialDefinition={window.definition}
        initialTokenBinding={mapURLToTokens(location)}
        onTokenBindingChange={(tokens) => history.replaceState(null, '', `?${mapTokensToURL({ tokens: { default: {}, ...tokens } })}`)}
        featureFlags={{ enableSmartSourceDS: true, enableInputsOnCanvas: true }}
        dataSourceContext={{ enableRiskyCommand: true }}
      >
        <DashboardCore width="100%" height="100%" />
      </DashboardContextProvider>
    </SplunkThemeProvider>,
  );
}

show();
