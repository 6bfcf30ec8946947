<View style="display: flex; gap: 2em">
  <View style="flex: 2; min-width: 0; max-height: 75vh; overflow-y: auto; white-space: pre-wrap">
    <Text name="step" value="$text"/>
  </View>
  <View style="flex: 1">
    <Choices name="verdict" toName="step" required="true" showInline="true">
      <Choice value="ok"/>
      <Choice value="error"/>
      <Choice value="cannot_tell"/>
    </Choices>
    <View visibleWhen="choice-selected" whenTagName="verdict" whenChoiceValue="error">
      <Choices name="faulty_steps" toName="step" choice="multiple" showInline="true" value="$step_options"/>
      <Choices name="classes" toName="step" choice="multiple" showInline="true" value="$class_options"/>
      <TextArea name="correction" toName="step" rows="4" maxSubmissions="1" editable="true"
                placeholder="The right call, or: no call"/>
    </View>
    <TextArea name="note" toName="step" rows="2" maxSubmissions="1" editable="true" placeholder="Note"/>
  </View>
</View>
